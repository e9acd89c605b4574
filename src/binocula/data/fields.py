"""The fields that Binocula knows, and the names that stand for them."""

import re
from collections.abc import Iterable
from functools import cache

from binocula.data.eyes import parse_eye
from binocula.data.numbers import tidy
from binocula.errors import BinoculaError, nearest
from binocula.phrases import column_option

IDENTIFYING = ("patient", "eye", "view", "visit", "image")
REFRACTION = ("se", "sphere", "cylinder")

# For each field: the names that mean it, then after `|` those that only may.
_NAMES = {
    "patient": "patientid patientno patientnumber subject subjectid participant participantid pid "
    "mrn 患者 患者编号 病历号 | id caseid studyid 编号",
    "eye": "laterality eyeside odos osod 眼别 | side rl lr 眼",
    "view": "|",
    "visit": "visitid visitno visitnumber visitdate examdate 检查日期 | date timepoint 日期",
    "image": "imagepath imagefile imagename fundusimage 图像 图片 "
    "| fundus photo photograph img file filename filepath path",
    "se": "sed sphericalequivalent sphericalequivalentd sphericalequivalence spheq "
    "等效球镜 | ser refraction rx refractiveerror 屈光度",
    "al": "almm axiallength axiallengthmm axl 眼轴 眼轴长度 |",
    "sphere": "sph sphered 球镜 | ds s",
    "cylinder": "cyl cylinderd 柱镜 | dc c",
    "high_myopia": "highmyopia 高度近视 |",
}
CLEAR_NAMES = {n: f for f, names in _NAMES.items() for n in (f, *names.split("|")[0].split())}
POSSIBLE_NAMES = {n: f for f, names in _NAMES.items() for n in names.split("|")[1].split()}
UNITS = {"", "d", "mm", "years", "yrs", "mmhg", "deg", "dpt", "diopters", "dioptres"}
UNITS |= {"odos", "yesno"}
BRACKETS = re.compile(r"\(.*?\)|\[.*?\]")


@cache
def key_of(header: str) -> str:
    """A header without its case, punctuation and unit. `IOP (pre)` stays apart from `IOP`."""

    def qualifier(brackets: re.Match[str]) -> str:
        inside = letters_of(brackets[0])
        return "" if inside in UNITS or (len(inside) < 3 and not parse_eye(inside)) else inside

    return letters_of(BRACKETS.sub(qualifier, tidy(header))) or letters_of(header)


def letters_of(text: str) -> str:
    return re.sub(r"[\W_]", "", tidy(text))


def words_of(header: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", tidy(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)))


def field_of(name: str) -> str:
    """The field that a header, or a name typed by the user, stands for."""
    return CLEAR_NAMES.get(key_of(name), key_of(name))


def missing_column(source: str, name: str, headers: Iterable[str]) -> BinoculaError:
    remedy = f"Name one with {column_option(name, 'HEADER')}"
    if field_of(name) == "se":
        remedy += ", or two with --column sphere=HEADER --column cylinder=HEADER"
    return BinoculaError(
        f"{source} has no column for {name!r}. The nearest headers are: "
        f"{nearest(name, headers)}. {remedy}."
    )
