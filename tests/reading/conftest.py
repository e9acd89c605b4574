import pytest

from binocula import read_cohort


@pytest.fixture
def touch(tmp_path):
    """Makes empty files under a folder `images`, and returns that."""

    def made(*names):
        for name in names:
            (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "images" / name).touch()
        return tmp_path / "images"

    return made


@pytest.fixture
def clinic(tmp_path, touch):
    """Reads sheets whose rows are parted by ` | `, beside the named files."""

    def read(texts, *files, targets="se", **options):
        sheets = []
        for number, text in enumerate([texts] if isinstance(texts, str) else texts):
            sheets.append(tmp_path / f"sheet{number}.csv")
            sheets[-1].write_text(text.replace(" | ", "\n"), encoding="utf-8")
        return read_cohort(sheets, targets, **{"images": touch(*files)} if files else {}, **options)

    return read
