"""The currencies and units that may stand beside a number."""

# ruff: noqa: RUF001

import re
import unicodedata

MONEY = "money"
PERCENT = "%"


def _words(text: str) -> list[str]:
    return text.split()


# ISO 4217, with some withdrawn codes and some that are used as if they were in it.
_CODES = _words(
    "AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD CAD CDF CHF "
    "CLF CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ GYD HKD HNL "
    "HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL "
    "MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON "
    "RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SVC SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH "
    "UGX USD UYU UZS VED VES VND VUV WST XAF XAG XAU XCD XCG XDR XOF XPF YER ZAR ZMW ZWG "
    "ATS BEF BYR CUC DEM EEK ESP FIM FRF GRD HRK IEP ITL LTL LVL MRO NLG PTE SKK SLL VEF ZWL "
    "CNH GBX NIS NTD RMB BTC XBT ETH LTC XRP USDC USDT"
)
_CURRENCY_WORDS = _words(
    "R Q kr Kr Dkr Nkr Skr zł zl Kč Ft lei Lei лв руб грн дин ден сом тг din KM Lek Lekë TL Rs Re Rp RM Tk Fr fr SFr "
    "Sfr Bs Gs S/ B/ Ksh KSh TSh USh Dhs DH DA DT KD FCFA CFA đ 円 元 원 บาท ريال ر.س د.إ ج.م د.ك تومان "
    "usd eur gbp euro euros Euro Euros dollar dollars yen yuan rupees pesos"
)
_CURRENCIES = frozenset(_CODES + _CURRENCY_WORDS)
_LONGEST_COUNTRY = 3  # letters beside a currency sign, as in R$, US$ and MOP$
# Before a number, these are as often a name: R2, TOP 10, PHP 8.1.
NAME_LIKE = frozenset(_words("R Q ALL AMD CUP SOS TOP PHP ETH ESP SVC DA DH DT KD KM RM Re TL Fr fr"))

# The decimal mark at home, for the currencies that have but one there.
_HOME_MARKS = {
    ".": _words("$ US$ USD £ GBP ¥ ￥ JPY 円 CNY 元 ₩ KRW 원 ₹ INR Rs ฿ THB ₱ ₪ ₦ A$ AUD NZ$ NZD HK$ HKD S$ NT$ RM"),
    ",": _words("R$ BRL Rp IDR ₫ đ VND ₺ TL TRY CLP COP ARS ₲ Gs Ft HUF Kč CZK zł PLN lei RON ₽ RUB DKK ISK"),
}
_SOUTH_ASIAN = frozenset(_words("₹ ₨ ৳ Rs Re Tk INR PKR NPR LKR BDT BTN rupees"))

_PERCENTS = frozenset("%％٪")
# Units of time from weeks down are absent, as those make a duration.
_UNITS = _words(
    "‰ pct percent bp bps ppm ppb pp ° °C °F ºC ºF ℃ ℉ degC degF deg degree rad K C F "
    "µg ug mcg mg g kg t oz lb ct gram kilo kilogram ton tonne ounce pound "
    'nm µm um mm cm dm m km in " ft yd mi nmi meter metre kilometer kilometre inch foot yard mile '
    "mm² cm² m² km² ft² mm2 cm2 m2 km2 ft2 sqm sqft ha acre hectare cm³ m³ ft³ cm3 m3 cc "
    "µl ml cl dl l L hl gal qt bbl liter litre gallon mph kph kmh kn kt knot mpg rpm bpm fps "
    "kB Kb MB Mb GB Gb TB PB KiB MiB GiB TiB Ki Mi Gi byte bit kbps Mbps Gbps kbit Mbit Gbit px dpi pt "
    "mW W kW MW GW kWp hp bhp PS Wh kWh MWh GWh J kJ MJ cal kcal BTU mV V kV mA A mAh Ah VA kVA Ω kΩ ohm watt volt "
    "Hz kHz MHz GHz Pa hPa kPa MPa mbar mb bar psi atm mmHg inHg N kN Nm dB dBm dBA lx lux lm mol mmol µmol IU µS "
    "pc piece unit item point month mo year yr кг г км м см мм л мл шт"
)
_UNITS += ["sq ft", "sq m", "sq mi", "sq km", "fl oz", "cu ft", "° C", "° F"]
_UNIT_OF = {unit.casefold(): unit for unit in reversed(_UNITS) if len(unit) > 1} | {unit: unit for unit in _UNITS}
_IRREGULAR_PLURALS = {"feet": "foot", "inches": "inch"}
_DIVISORS = frozenset(_words("s sec min h hr hour d day night wk week person ea each 100km 100g"))
# Straight after a whole number, these are as often a seat, a flat or a size: 12A, 32C, 2L.
SEAT_LIKE = frozenset("ACFJKLN")


def singular(affix: str) -> str:
    """A unit without its plural ending. Any other affix is itself."""
    if affix in _IRREGULAR_PLURALS:
        return _IRREGULAR_PLURALS[affix]
    stem = affix[:-1]
    is_plural = affix.endswith(("s", "S")) and len(stem) > 1 and stem.casefold() in _UNIT_OF
    return stem if is_plural and affix.casefold() not in _UNIT_OF else affix


def _unit(affix: str) -> str | None:
    """The one spelling of a unit. Capitals count only where they tell units apart, as in mW and MW."""
    word = singular(affix.removesuffix("."))
    return _UNIT_OF.get(word) or (_UNIT_OF.get(word.casefold()) if len(word) > 1 else None)


def _is_currency(affix: str) -> bool:
    if affix.removesuffix(".") in _CURRENCIES:
        return True
    sign = re.fullmatch(rf"[A-Za-z]{{0,{_LONGEST_COUNTRY}}} ?(\W) ?[A-Z]{{0,{_LONGEST_COUNTRY}}}", affix)
    return bool(sign and unicodedata.category(sign[1]) == "Sc")


def measure_of(prefix: str, suffix: str) -> str | None:
    """What a number between these counts: MONEY, PERCENT, a unit, a rate such as `money/hr`, or "" with no affix.

    None if they are arbitrary text.
    """
    if not (prefix or suffix):
        return ""
    if prefix + suffix in _PERCENTS:
        return PERCENT
    if all(_is_currency(affix) for affix in (prefix, suffix) if affix):
        return MONEY
    head, *divisors = (word.strip() for word in suffix.split("/"))
    if not all(word in _DIVISORS or _unit(word) for word in divisors):
        return None
    if divisors and (prefix or head) and all(_is_currency(affix) for affix in (prefix, head) if affix):
        return "/".join([MONEY, *divisors])
    unit = None if prefix else _unit(head)
    return unit and "/".join([unit, *divisors])


def home_mark(prefix: str, suffix: str) -> str | None:
    """The decimal mark of the currency's home, if it has only one."""
    currency = (prefix or suffix).removesuffix(".")
    return next((mark for mark, currencies in _HOME_MARKS.items() if currency in currencies), None)


def counts_in_lakhs(prefix: str, suffix: str) -> bool:
    """Whether the currency's home groups digits as in 12,34,567."""
    return (prefix or suffix).removesuffix(".") in _SOUTH_ASIAN
