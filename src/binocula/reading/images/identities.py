"""Whose eye each file shows where no sheet says, and which files are one exam."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from binocula.reading.images.file_names import split_folders
from binocula.reading.images.folders import ImageFile

# What anonymisers and cameras put in place of an ID: a word, zeros or nines.
_PLACEHOLDER = re.compile(r"\D*(0[0\W]*|9{4,}|1{5,})?\D*")
_SITTING = 30  # minutes in which one patient is photographed


@dataclass(frozen=True)
class Identity:
    """Files with the same `exam` are one exam. `stated` is False where `patient` is only a name."""

    patient: str
    exam: Hashable
    stated: bool


def contradicted_ids(files: Iterable[ImageFile]) -> set[str]:
    """DICOM IDs that go with several people, or with the same eye and day in several folders."""
    found, tagged = set(), [file for file in files if file.tags.patient]
    for patient, own in _grouped(tagged, lambda file: file.tags.patient).items():
        sittings = _grouped(own, lambda file: (file.eye, file.tags.date)).values()
        scattered = any(len(set(map(_folder, s))) > 1 and not _one_study(s) for s in sittings)
        if scattered or len({file.tags.person for file in own} - {""}) > 1:
            found.add(str(patient))
    return found


def identify(files: Sequence[ImageFile], by_pattern: bool) -> list[Identity]:
    """By the user's pattern; else by a DICOM ID that is one person's; else by the whole name."""
    unusable = contradicted_ids(files)
    unusable |= {f.tags.patient for f in files if _PLACEHOLDER.fullmatch(f.tags.patient)}

    def sitting(file: ImageFile) -> tuple[Hashable, ...]:
        tag = "" if file.tags.patient in unusable else file.tags.patient
        named = file.named
        if by_pattern:
            return named.patient, named.visit or file.days, named.rest, tag
        if tag:
            return tag, file.days
        return _folder(file), named.rest, named.days, file.tags.date, file.tags.person

    identities = {}
    for key, same in _grouped(files, sitting).items():
        tagged = not by_pattern and same[0].tags.patient not in unusable
        minutes = [file.named.minute for file in same if file.named.minute is not None]
        repeated = len({file.eye for file in same}) < len(same)
        for file in same:
            # Among many photographs, or over hours, an ID may be the camera's or the clinic's.
            closer: Hashable = None
            if tagged and repeated:
                closer = _folder(file), file.tags.study if _by_study(file) else file.named.rest
            elif not tagged and minutes and max(minutes) - min(minutes) > _SITTING:
                closer = file.path
            patient = file.tags.patient if tagged else file.named.patient
            identities[file.path] = Identity(patient, (key, closer), tagged or by_pattern)
    return [identities[file.path] for file in files]


def _by_study(file: ImageFile) -> bool:
    return bool(file.tags.study) and not file.named.eye


def _one_study(files: Sequence[ImageFile]) -> bool:
    return {file.tags.study for file in files} == {files[0].tags.study or None}


def _folder(file: ImageFile) -> str:
    return "/".join(split_folders(file.path)[0])


def _grouped(
    files: Iterable[ImageFile], key: Callable[[ImageFile], Hashable]
) -> dict[Hashable, list[ImageFile]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return groups
