"""The names of months, weekdays and time zones."""

# ruff: noqa: RUF001

from collections import defaultdict

# English, German, French, Spanish, Italian, Portuguese, Dutch, Scandinavian, Polish, Turkish, Indonesian and Russian.
_MONTHS = (
    "january januar jänner janvier enero gennaio janeiro januari stycznia ocak января",
    "february februar février fevrier febrero febbraio fevereiro februari lutego luty şubat февраля",
    "march märz mrz mars marzo março maart mrt marts marca mart maret марта",
    "april avril abril aprile kwietnia nisan апреля",
    "may mai mayo maggio maio mei maj maja mayıs мая май",
    "june juni juin junio giugno junho czerwca haziran июня",
    "july juli juillet julio luglio julho lipca temmuz июля",
    "august août aout agosto augustus augusti sierpnia ağustos agustus agt августа",
    "september septembre septiembre setiembre settembre setembro września eylül сентября",
    "october oktober octobre octubre ottobre outubro października ekim октября",
    "november novembre noviembre novembro listopada kasım ноября",
    "december dezember décembre decembre diciembre dicembre dezembro desember grudnia aralık декабря",
)
_SHORTEST_NAME = 3
WEEKDAY = r"(?:(?i:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?)\.?,? +)"
# Hours east of UTC. The American ones are as RFC 2822 has them. IST is absent, as it has three common meanings.
ZONE_HOURS = {
    **dict.fromkeys(("Z", "UTC", "UT", "GMT", "WET"), 0),
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"AKST": -9, "AKDT": -8, "HST": -10, "BRT": -3, "BST": 1, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2},
    **{"EET": 2, "EEST": 3, "MSK": 3, "WAT": 1, "SAST": 2, "EAT": 3, "WIB": 7, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9},
    **{"AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}


def _months_by_start() -> dict[str, int]:
    months = defaultdict(set)
    for month, names in enumerate(_MONTHS, 1):
        for name in names.split():
            for length in range(_SHORTEST_NAME, len(name) + 1):
                months[name[:length]].add(month)
    return {start: some.pop() for start, some in months.items() if len(some) == 1}


_MONTH_OF = _months_by_start()


def month_named(word: str) -> int | None:
    """The month, from 1 to 12, whose name starts with this word, if only one does."""
    return _MONTH_OF.get(word.lower())
