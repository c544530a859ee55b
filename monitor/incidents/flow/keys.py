"""Incidents of keys that are stuck or quiet. Keys that go wrong together are one, which ends with the last of them."""

from collections.abc import Iterator

import msgspec

from dqwatch.models.data.findings import Reason
from dqwatch.models.stream.clock import spoken
from dqwatch.models.stream.hashing import hash_keys
from dqwatch.models.stream.keys.rules import KeyProfile
from dqwatch.monitor.core.memory.keys import RETIRED_AFTER
from dqwatch.monitor.core.verdicts import QUIET, KeyEpisode
from dqwatch.monitor.core.windows import Window
from dqwatch.monitor.incidents.events import MOST_EXAMPLES, Incident

# These are set by hand.
_MOST_FOLLOWED = 500  # episodes, to bound the state
_CRITICAL_SHARE = 0.04  # of the keys that live on; a few of many devices are always away
_CRITICAL_KEYS = 40  # or so many, which is nearly all that a window names
_UNHEARD_ROWS = 5_000_000  # of the stream, after which an episode that nobody has told of is taken to be over


class Followed(msgspec.Struct):
    """An episode that is in an incident, or waits for the watermark to say whether the whole stream was low."""

    episode: KeyEpisode
    heard_at: int  # the stream's rows by then
    reported: bool = False


class KeyState(msgspec.Struct):
    """What a tracker remembers of keys, by their names as members of an incident."""

    signature: str = ""
    followed: dict[str, Followed] = {}


def take_episodes(state: KeyState, window: Window, rows: int) -> None:
    """Note which episodes go on, and which are over."""
    for episode in window.episodes:
        name = f"key {episode.key:x} {episode.column}"
        known = state.followed.get(name)
        if known and known.episode.over and not known.reported and episode.due > known.episode.due:
            # In a backlog, a key may be missed again before the watermark has come to the last time.
            state.followed[f"key {episode.key:x}@{known.episode.due:.0f} {episode.column}"] = state.followed.pop(name)
        if known := state.followed.get(name):
            known.episode.over = episode.over
            known.heard_at = rows
        elif (episode.column == QUIET or not episode.over) and len(state.followed) < _MOST_FOLLOWED:
            state.followed[name] = Followed(msgspec.structs.replace(episode), rows)


def opening(
    state: KeyState,
    incidents: list[Incident],
    profile: KeyProfile,
    reached: float,
    low_until: float,
    segments: list[str],
) -> Iterator[Incident]:
    """The incidents of the episodes that are due. `segments` are names that a key may be told by.

    A key that came to be missed while the whole stream was low, up to `low_until`, is not missed for its own sake.
    """
    due: dict[bool, dict[str, KeyEpisode]] = {}  # of the quiet keys, and of the stuck ones
    for name, one in [*state.followed.items()]:
        episode = one.episode
        if one.reported or episode.due > reached:
            continue
        grace = min(episode.due - episode.since, (profile.quiet_after or 0) * (profile.interval or 0))
        if episode.column == QUIET and (episode.since <= low_until if episode.over else reached < low_until + grace):
            del state.followed[name]
            continue
        one.reported = True
        if kin := next((own for own in incidents if _began_together(own, episode, profile)), None):
            kin.members.append(name)
        else:
            due.setdefault(episode.column == QUIET, {})[name] = episode
    for incident in incidents:  # a warning that has spread to many keys ends, and gives way to a critical incident
        own = {name: state.followed[name].episode for name in incident.members if name in state.followed}
        if incident.mild and own and not _are_few(own, profile):
            due.setdefault(_is_of_quiet(incident), {}).update(own)
            incident.members = []
    named = dict(zip(hash_keys([name.encode() for name in segments]).tolist(), segments)) if due else {}
    return (_incident(own, profile, named) for own in due.values())


def _is_of_quiet(incident: Incident) -> bool:
    return Reason.STUCK not in incident.reasons


def _are_few(episodes: dict[str, KeyEpisode], profile: KeyProfile) -> bool:
    return len({one.key for one in episodes.values()}) < min(_CRITICAL_SHARE * profile.live_keys, _CRITICAL_KEYS)


def _began_together(incident: Incident, episode: KeyEpisode, profile: KeyProfile) -> bool:
    """Keys that keep other paces are found later, but began before the first of them was."""
    same = _is_of_quiet(incident) == (episode.column == QUIET)
    return same and episode.since <= incident.until + (profile.interval or 0)


def _incident(episodes: dict[str, KeyEpisode], profile: KeyProfile, named: dict[int, str]) -> Incident:
    first = min(episodes.values(), key=lambda episode: episode.since)
    count = len({episode.key for episode in episodes.values()})
    segment = named.get(first.key) if count == 1 else None
    field = profile.field or "the message's key"
    who = f"{field} {segment}" if segment else f"{count:,} key{'s' * (count > 1)} ({field})"
    if first.column == QUIET:
        columns, reason = [profile.field] if profile.field else [], "volume_low"
        cause = f"{who} sent nothing for {spoken(first.due - first.since)}, while the others went on"
    else:
        columns, reason = [*dict.fromkeys(episode.column for episode in episodes.values())], Reason.STUCK.value
        cause = f"{', '.join(columns)} stuck on one value for {who}"
    examples = [*dict.fromkeys(episode.example for episode in episodes.values())][:MOST_EXAMPLES]
    incident = Incident(
        "drift" if first.column == QUIET else "errors", columns, {reason: count}, cause, 0.0, examples, first.since, 0.0
    )
    incident.members = [*episodes]
    incident.segment = segment
    incident.mild = _are_few(episodes, profile)
    return incident


def ending(state: KeyState, incidents: list[Incident], rows: int, newest: float) -> list[Incident]:
    """Forget the episodes that are over, and give the incidents that have none left."""

    def is_over(one: Followed) -> bool:
        retired = one.episode.column == QUIET and newest - one.episode.since > RETIRED_AFTER
        return (one.reported and one.episode.over) or retired or rows - one.heard_at > _UNHEARD_ROWS

    state.followed = {name: one for name, one in state.followed.items() if not is_over(one)}
    for incident in incidents:
        incident.members = [member for member in incident.members if member in state.followed]
    return [incident for incident in incidents if not incident.members]
