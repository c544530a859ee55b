"""E-mail addresses and URLs."""

import re

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqwatch.models.data.cells import as_texts, plain
from dqwatch.models.data.forms.evidence import MOST, REPEATED, tally

# The patterns match bytes, as RE2 compiles those much faster. Any byte outside ASCII counts as a letter.
_LETTER = r"a-zA-Z\x80-\xff"
_LABEL = rf"[{_LETTER}0-9_]+(?:-+[{_LETTER}0-9_]+)*"
_ATOM = rf"[{_LETTER}0-9!#$%&'*+/=?^_`{{|}}~-]+"
_IP_LITERAL = r"\[[0-9a-zA-Z:.%]+\]"
_MAIL = rf'^(?:{_ATOM}(?:\.{_ATOM})*|"[!#-?A-~]+")@(?:(?:{_LABEL}\.)+[{_LETTER}]-*{_LABEL}|{_IP_LITERAL})$'
_AFTER_SCHEME = (
    rf"://(?:[^\x00-\x20\x7f/?#@]*@)?(?:{_LABEL}(?:\.{_LABEL})*\.?|{_IP_LITERAL})(?::[0-9]*)?"
    r"(?:[/?#][^\x00-\x20\x7f]*)?$"
)
_SCHEME = r"^(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*)://"
# In UTF-8: control characters, the no-break space, other wide and narrow spaces, and the replacement character.
_WIDE_BLANK = r"\xc2[\x80-\xa0]|\xe2\x80[\x80-\x8b\xa8\xa9\xaf]|\xe3\x80\x80|\xef\xbb\xbf|\xef\xbf\xbd"
_WEB = frozenset({"http", "https"})
# One sight of these is enough, as they are no slips for another.
_WELL_KNOWN = _WEB | {"ftp", "ftps", "sftp", "ssh", "git", "ws", "wss", "s3", "gs", "hdfs", "rtsp", "android-app"}


class AddressForm(msgspec.Struct, frozen=True, tag_field="kind", tag="address"):
    """URLs with one of the `schemes`, or e-mail addresses if there are none."""

    schemes: tuple[str, ...] = ()

    @property
    def noun(self) -> str:
        """What a cell should be."""
        if not self.schemes:
            return "an e-mail address"
        return "a URL that starts with " + " or ".join(f"{scheme}://" for scheme in self.schemes)

    def read(self, texts: pa.Array) -> np.ndarray:
        """0 for an address, and NaN for a null or any other text."""
        texts = as_texts(plain(texts))
        raw = texts.view(pa.binary())
        pattern = f"^(?i:{'|'.join(map(re.escape, self.schemes))}){_AFTER_SCHEME}" if self.schemes else _MAIL
        fits = pc.match_substring_regex(raw, pattern)
        if pc.string_is_ascii(texts).false_count:
            fits = pc.and_not(fits, pc.match_substring_regex(raw, _WIDE_BLANK))
        fits = fits.fill_null(False) if fits.null_count else fits
        return np.where(fits.to_numpy(zero_copy_only=False), 0.0, np.nan)


def look_like_addresses(sample: list[str]) -> bool:
    """Whether most of these texts have a scheme, or an @ before a domain."""
    return sum(bool(re.search(r"://|@[^@]*\.[^\W\d]", text)) for text in sample) >= MOST * len(sample)


def learn_addresses(texts: pa.Array) -> AddressForm:
    """URLs with the texts' schemes if most have one, and else e-mail addresses."""
    found = pc.ascii_lower(pc.struct_field(pc.extract_regex(texts, _SCHEME), "scheme")).drop_null()
    if len(found) < MOST * len(texts):
        return AddressForm()
    counts = tally((one["values"], one["counts"]) for one in found.value_counts().to_pylist())
    schemes = {scheme for scheme, count in counts.items() if count >= REPEATED or scheme in _WELL_KNOWN}
    return AddressForm(tuple(sorted(schemes | _WEB if schemes & _WEB else schemes)))
