"""Which image files may belong to a row, by patient, eye and visit."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from binocula.data.fields import letters_of
from binocula.reading.dates import VISIT_NAME, Days, find_date, may_coincide
from binocula.reading.images.folders import ImageFile, folded
from binocula.reading.images.identities import contradicted_ids


class Matcher:
    """`#002` finds `RET002OD.jpg`, but `2` does not. A doubtful file goes to each claimant."""

    def __init__(
        self, files: list[ImageFile], patients: Collection[str], visits: Collection[str]
    ) -> None:
        self._exact: dict[str, list[ImageFile]] = defaultdict(list)
        self._by_digits: dict[str, list[tuple[str, ImageFile]]] = defaultdict(list)
        self._visits = set(map(letters_of, visits)) - {""}
        claimed, unusable = set(map(folded, patients)), contradicted_ids(files)
        for file in files:
            tag = "" if file.tags.patient in unusable else file.tags.patient
            names = {folded(tag)} & claimed or set(self._ids(file)) & claimed
            for name in names:
                self._exact[name].append(file)
            for prefix, digits in {_split_prefix(tag), _split_prefix(file.named.patient)}:
                if digits and not names:
                    self._by_digits[digits].append((prefix, file))

    def candidates(self, patient: str, eye: str) -> list[ImageFile]:
        prefix, digits = _split_prefix(patient)
        files = self._exact.get(folded(patient)) or [
            file
            for own, file in self._by_digits.get(digits, [])
            if not prefix or own in ("", prefix)
        ]
        return [f for f in dict.fromkeys(files) if not eye or folded(f.eye) == folded(eye)]

    def _ids(self, file: ImageFile) -> Iterator[str]:
        """The name's IDs, also without words that follow a number, as in `007_macula`."""
        for name in map(folded, file.named.ids):
            if letters_of(name) not in self._visits or name == folded(file.named.patient):
                yield name
            while found := re.fullmatch(r"(.*\d.*)[ _-]([^\W_]+)", name):
                name, word = found.groups()
                describes = word in self._visits or (len(word) > 2 and word.isalpha())
                if word.isdigit() or not describes:
                    break
                yield name

    def of_visit(self, file: ImageFile, patient: str, written: str, days: Days) -> bool:
        """A file's date says nothing about visits that the sheet names or numbers."""
        if days and day_of(file, patient):
            return may_coincide(days, file.days)
        visit, named = letters_of(written), self.visits_named(file, patient, written)
        return not named or visit in named or bool(file.named.visit and not visit)

    def visits_named(self, file: ImageFile, patient: str, written: str) -> set[str]:
        if file.named.visit:
            return {letters_of(file.named.visit)}
        labels = set(map(letters_of, file.named.labels)) - {letters_of(patient)}
        named = labels & self._visits
        # Then `year5` is another visit, though no row has it.
        if VISIT_NAME.fullmatch(letters_of(written)):
            named |= set(filter(VISIT_NAME.fullmatch, labels))
        return named


def day_of(file: ImageFile, patient: str) -> Days:
    """Empty if the only date in its name is an ID that looks like one."""
    is_id = not file.tags.date and file.named.date and file.named.date == find_date(patient)[1]
    return frozenset() if is_id else file.days


def _split_prefix(patient: str) -> tuple[str, str]:
    digits = re.sub(r"^\D*", "", folded(patient))
    return letters_of(folded(patient).removesuffix(digits)), digits
