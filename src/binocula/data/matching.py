"""Which image files may belong to a row, by patient, eye and visit."""

import re
from collections import defaultdict
from collections.abc import Collection

from binocula.data.folders import ImageFile, folded


class Matcher:
    """`#002` finds `RET002OD.jpg`, but `2` does not. A doubtful file goes to each claimant."""

    def __init__(
        self, files: list[ImageFile], patients: Collection[str], visits: Collection[str]
    ) -> None:
        self._exact: dict[str, list[ImageFile]] = defaultdict(list)
        self._by_digits: dict[str, list[ImageFile]] = defaultdict(list)
        self._visits = set(map(_plain, visits)) - {""}
        claimed = set(map(folded, patients))
        for file in files:
            rival = "" if _plain(file.named.rival) in self._visits else file.named.rival
            named = {folded(file.named.patient), folded(rival)} & claimed
            names = {folded(file.tagged.patient)} & claimed or named
            for name in names - {""}:
                self._exact[name].append(file)
            if not names - {""}:
                self._by_digits[_split_prefix(file.identity.patient)[1]].append(file)

    def candidates(self, patient: str, eye: str, visit: str) -> list[ImageFile]:
        prefix, digits = _split_prefix(patient)
        files = self._exact.get(folded(patient)) or [
            file
            for file in self._by_digits.get(digits, [])
            if digits and (not prefix or _split_prefix(file.identity.patient)[0] in ("", prefix))
        ]
        files = [file for file in files if not eye or folded(file.identity.eye) == folded(eye)]
        return [file for file in files if self._fits(file, _plain(visit))]

    def _fits(self, file: ImageFile, visit: str) -> bool:
        own, folder = _plain(file.identity.visit), _plain(file.named.rival)
        if folder in self._visits:
            return folder == visit
        if not visit or not own:
            return True
        if re.fullmatch(r"\d{8}", own):
            year, month, day = own[:4], own[4:6], own[6:]
            # A file's date says nothing about visits that the sheet names or numbers.
            return not re.fullmatch(r"\d{8}", visit) or visit in (
                own,
                day + month + year,
                month + day + year,
            )
        return own == visit


def _plain(text: str) -> str:
    return re.sub(r"[\W_]", "", folded(text))


def _split_prefix(patient: str) -> tuple[str, str]:
    digits = re.sub(r"^\D*", "", folded(patient))
    return _plain(folded(patient).removesuffix(digits)), digits
