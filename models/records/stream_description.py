"""Say what a model will check across records, in lines for a person."""

from collections.abc import Iterator

from dqwatch.models.stream.clock import spoken
from dqwatch.models.stream.keys.rules import KeyProfile
from dqwatch.models.stream.profile import StreamProfile
from dqwatch.models.stream.schedule import SLOTS


def describe_stream(profile: StreamProfile | None, whole: bool) -> Iterator[str]:
    """With `whole`, it lists the values that events call by their ranks."""
    if profile is None:
        yield "It makes no checks across records, such as for duplicates or volume, until it is refreshed."
        return
    if identity := profile.identity:
        same = f"the same {identity.column}{' and all the same values' * identity.whole}"
        yield f"No record comes twice: one with {same} is a duplicate."
    if profile.keys:
        yield from _describe_keys(profile.keys)
    if volume := profile.volume:
        known = sum(map(bool, volume.schedule.weeks)) / SLOTS
        groups = f", and that of {len(profile.groups)} groups of records" * bool(profile.groups)
        yield f"The stream's volume is followed{groups}. Training covers {known:.0%} of the week."
        yield from (f'  {group.label} is "{group.value}"' for group in profile.groups if whole)
    else:
        yield "Training shows no volume by time. On a topic, that is learned in the first two days; --time is sooner."
    if lateness := profile.lateness:
        behind = "its message's timestamp" if lateness.by_message else "the newer records of its partition"
        yield f"A record is late if it is over {spoken(lateness.limit)} behind {behind}."


def _describe_keys(keys: KeyProfile) -> Iterator[str]:
    lives = f", of which {keys.live_keys:,} keep sending" * bool(keys.live_keys)
    yield f"By {keys.field or 'the key of the message'}{lives}:"
    if keys.quiet_after:
        yield f"  a key is missed after {keys.quiet_after:.0f} times its usual interval"
    for rule in keys.rules:
        claims = {
            "never goes back": rule.rises,
            f"steps by at most {rule.most_step or 0:g}": rule.most_step,
            "keeps changing": rule.stuck_surprise,
            "changes only in known ways": rule.successors,
        }
        yield f"  {rule.column} {', '.join(claim for claim, holds in claims.items() if holds)}"
