"""What a column's name says that it holds. To teach it a name, add a word to one of these tables.

A name is compared as lower-case words with no accents: `Número_Teléfono` is "numero telefono". Its last
words decide, so `customer_phone` is a phone number and `phone_service` is not.
"""

import re
from functools import lru_cache
from unicodedata import normalize

from ...api.names import name_words

_ACCENTS = re.compile("[\u0300-\u036f]")


def plain_words(name: str) -> str:
    """A name as the tables have it. Digits are dropped, so `phone2` is "phone"."""
    return " ".join(name_words(_plain(name)))


@lru_cache(maxsize=256)  # the columns of a wide table differ only in their digits
def says(words: str, pattern: str) -> bool:
    """Whether a name's `words` match one of the patterns below."""
    return bool(re.search(pattern, words))  # compiled on first use, since most commands read no name


def _plain(text: str) -> str:
    return normalize("NFC", _ACCENTS.sub("", normalize("NFKD", text)))


def _any_of(words: str) -> str:
    """A pattern for any of these words. An underscore in one stands for a space, or for none."""
    return f"(?:{'|'.join(_plain(words).split()).replace('_', ' ?')})"


def _last(*patterns: str) -> str:
    """A pattern for any of these at the end of a name, before any words that only qualify it."""
    return rf"(?:^| )(?:{'|'.join(patterns)})(?: {_QUALIFIER})*$"


def _anywhere(words: str) -> str:
    """A pattern for any of these words, or its plural, anywhere in a name."""
    return f"(?:^| ){_any_of(words)}s?(?: |$)"


def _id_of(noun: str) -> str:
    """A pattern for `customer id` and `id do cliente`."""
    return rf"{noun} ?{_ID}|(?:id|cod|code|codigo|codice|kod) ?{_OF}{noun}"


def _number_of(noun: str) -> str:
    """A pattern for `card no`, `kontonummer` and `numero de compte`, and for the noun's id."""
    return rf"{noun} ?{_NUMBER}|(?:numero|numer|nro?|номер) ?{_OF}{noun}|(?:no?|num) de {noun}|{_id_of(noun)}"


_KEY = _any_of("id uuid guid key identifier")
_ID = f"(?:{_KEY}|ref|reference|code)"
_NUMBER = _any_of("number num no nr nbr nummer numero #")
_OF = "(?:(?:de|do|da|del|di|du) )?"
_QUALIFIER = _any_of("""
    hash hashed masked raw clean new old home work primary secondary main last last_four five digits? plus
    fk pk from to src dst orig dest origin destination optional required
""")

_INDIVIDUAL = _any_of("""
    customer cust client patient user member employee emp student person subscriber participant respondent
    applicant borrower buyer donor driver owner holder cardholder policyholder taxpayer beneficiary recipient
    sender caller doctor physician kunden? patienten mitarbeiter benutzer mitglieds? klant cliente paciente
    usuario empleado utilisateur paziente utente klienta? клиента? 客户 用户 顧客
""")
_CROWD = _any_of("passenger visitor household guest staff voter citizen")  # alone, these may be head counts
_PERSON = f"(?:{_INDIVIDUAL}|{_CROWD})"
_PHONE = _any_of("""
    (?:tele|cell|mobile|home|work)?phone tel fax msisdn whatsapp telefon[oeu]? telefoon celular cellulare
    puhelin телефона? 电话 手机号? 電話(?:番号)? 전화번호
""")
_MOBILE = _any_of("mobile mob cell contact handy mobil movil portable ruf")
_CARD = _any_of("(?:credit|debit)?_card cc pan (?:kredit)?karten? carte tarjeta cartao carta карты 卡号")
_ACCOUNT = _any_of("(?:bank)?_account acct konto compte cuenta conta conto rekening счета? 账号 口座番号")
_CONTRACT = _any_of("acc a_c policy loan contract subscription membership loyalty vertrags?")
_PERSONAL = _any_of("""
    ssn social_security sin nin nino nhs mrn medical_record passport national_(?:id|insurance) tax_id tin ein
    itin drivers?_licen[cs]e licen[cs]e id_card identity personal aadhaa?r nric cpf cnpj dni nie nif rut curp
    cedula bsn pesel personnummer cpr fødselsnummer hetu codice_fiscale nir securite_sociale steuer ahv
    (?:sozial)?versicherungs reisepass passeport pasaporte npi imei imsi снилс инн паспорт 身份证号?
""")

EMAIL = _last(_any_of("e_mail(?:_address|_value)? correo courriel"))
IDENTIFIERS = [
    ("a phone number", _last(f"{_PHONE}(?: value)?", _number_of(_PHONE), _number_of(_MOBILE)), 7),
    ("a phone number", _last(_MOBILE), 9),
    ("a card number", _last(_number_of(_CARD), f"{_CARD} last(?: four)?"), 4),
    ("a card number", _last(_CARD), 8),
    ("an account number", _last(f"{_ACCOUNT} ?(?:id|uuid|guid|key)", "iban"), 0),
    ("an account number", _last(f"(?!account code)(?:{_number_of(_ACCOUNT)})", _number_of(_CONTRACT)), 4),
    ("an account number", _last(_ACCOUNT), 7),
    ("a person's id", _last(f"{_PERSON} ?{_KEY}", f"id ?{_OF}{_PERSON}", "uid"), 0),
    ("a person's id", _last(_id_of(_PERSON), "subject ?id"), 1),
    ("a person's id", _last(_number_of(_PERSON)), 3),
    ("a personal number", _last(_number_of(_PERSONAL)), 4),
    ("a personal number", _last(_PERSONAL, _INDIVIDUAL), 6),
    ("a personal number", _last(f"{_PERSONAL} value", _CROWD), 8),
    ("an e-mail address", EMAIL, 12),  # hashed
]
"""What a name says, and how many digits the values need to bear it out: `card` may be a sum paid."""

PERSON = _last(_PERSON)
PERSONS_NAME = _last(
    rf"(?:{_PERSON}|first|last|full|given|middle|maiden|sur|fore|nick|screen) ?name",
    _any_of("[fl]name vorname nachname prenom apellidos? sobrenome cognome achternaam фамилия фио 姓名 氏名"),
)
ADDRESS = _last(_any_of("address(?:_line)? addr adresse anschrift direccion endereco indirizzo adres"))

POSTAL = _last(
    _any_of("""
        zip(?:_code|_cd)?(?:_prefix)? zcta post(?:al)?_(?:code|cd) postal pin_code eircode fips(?:_code)?
        geo_id census_tract plz postleitzahl cep code_postale? codigo_postal codice_postale kod_pocztowy
        postnummer postnr postinumero psc почтовый_индекс 邮编 邮政编码 郵便番号 우편번호
    """)
)
_STORE = _any_of("store shop branch outlet filiale? tienda sucursal loja magasin negozio winkel 门店 店舗")
_PLACE = _any_of("zone region district county state city area site location station warehouse depot sensor")
PLACE = _last(_STORE, _number_of(_STORE), _number_of(_PLACE))
SITE = _last(_any_of("station site location warehouse depot plant facility sensor device machine gauge"))
"""Places too, if their codes are long: `sensor_2` and `site_1` may be readings."""
PRODUCT = _last(
    _number_of(_any_of("product item article artikel produit producto part stock model category")),
    _any_of("sku ean upc gtin isbn bar_code ndc"),
)
VERSION = _last("version", "build")

_MEASURE = _any_of("""
    amount amt balance total sum count price cost value revenue sales turnover income salary sal wage pay
    payroll profit budget gross asset debt spend gdp cap population pop volume size length area distance
    byte octet bit packet memory view share usd eur time timestamp ts date epoch created updated at second ms
    ns duration hz frequency lat latitude lon longitude umsatz betrag einwohner gehalt montant importe
    poblacion valor
""")
_MODIFIER = _any_of("""
    sent received read written used free paid due in out on up down min max avg mean median est estimated
    net nominal real current annual yearly monthly daily ytd start end first last utc local unix [a-z]
""")
QUANTITY = rf"^(?:total|sum|avg|mean) |(?:^| ){_MEASURE}s?(?:(?: {_MODIFIER})*$| (?:of|in|per|for) )"
"""The names of measurements, whose spread says nothing: `net_pay` and `bytes_sent`, but not `pay_to`."""
_LOCAL_MEASURE = _any_of("""
    t temp temperature pressure flow speed humidity frac fraction pct percent rate ratio density avg mean
    median age day hour minute km mile item visit
""")
_ROUTE = _any_of("ship(?:ped)? bill(?:ed)? sold sen[dt] deliver(?:ed|y)? mail transfer check")
MEASURED_AT = (
    rf"(?:^| )(?:(?:{_MEASURE}|{_LOCAL_MEASURE})s?(?: \w+)*|(?!{_ROUTE} )\w+ (?:to|in)(?: \w+)?)"
    rf" (?:{_STORE}|zip(?: ?code)?|post ?code|zcta|station|site)$"
)
"""Measurements that are named for a place, as `income_zip` and `days_in_store` are, and not `ship_to_zip`."""
QUESTION = r"^(?:has|is|uses?|total|count|avg|mean|(?:number|num|no) of) |(?:^| )(?:per|by) "
"""Names that ask about a thing or count it, as `has_phone` and `sales_per_store` do."""
MEANINGLESS = r"^(?:(?:column|col|field|var|variable|feature|attr|attribute|unnamed) ?)?[a-z]?$"
ID = r"^(?:id|uuid|guid)(?: |$)| (?:id|uuid|guid)$"
SERIAL = r"(?:^| )(?:index|idx|key|no|nr|number|code|row|serial|unnamed|#)$"

DATE = _anywhere("date day month period dt dob datum fecha data yyyymm(?:dd)?")
BIRTH = _anywhere("birth(?:date|day)? born dob geburts(?:datum|tag) geboren naissance nacimiento nascimento")
YEAR = _anywhere("year yr fy jahr annee ano anno")
WEEK = _anywhere("(?:year|iso)?week wk woche semana")
"""Names under which 202401 is no month."""
TIME = _anywhere("time timestamp hhmm(?:ss)? zeit uhrzeit heure hora")
NUMBERING = _anywhere("id no nr number code count amount price ms sec second")
"""Names under which digits are no compact date or time, unless they also say `DATE`."""
DURATION = _anywhere("""
    duration elapsed runtime lap pace split wait delay spent taken worked overtime uptime downtime
    (?:official|chip|gun|net|gross|race|total|moving|travel|response|cycle|handle|talk|hold)_time gap
    dauer duree duracion
""")
LENGTH = _anywhere("length")
"""Names under which 3:45 is a duration, and 492 m is not."""
INSTANT = _anywhere("start begin end at on")
"""Names of times of day, even beside one of `DURATION`, as in `lap_start`."""
HOURS = _anywhere("h hh hr hour stunden worked overtime flight sleep")
"""Names under which 37:30 is hours and minutes, and not minutes and seconds."""
TIMETABLE = _anywhere("arrival arr departure dep abfahrt ankunft")
"""Names of times of day that may run past midnight, as 25:10."""
LARGE = _anywhere("vol volume cap revenue sale value budget pop population view follower download share")
"""Names under which a column of 2.5M has millions, and not metres or moles."""
TEMPERATURE = _anywhere("temp temperature kelvin cct t tair tas tmin tmax tavg sst dew_point")
"""Names under which 273.15K is not 273,150."""
SECRET = _anywhere("""
    pass_word passwd pwd pass_phrase pass_code pin salt secret token cookie credential otp
    (?:api|access|private|licen[cs]e)_key passwort kennwort contrasena senha wachtwoord mot_de_passe
""")
