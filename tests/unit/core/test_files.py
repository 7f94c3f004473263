import pytest

from acdc_exp.core.files import write_atomically, write_csv


def test_write_atomically_keeps_the_old_file_on_failure(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError), write_atomically(tmp_path / "file") as file:
        file.write(b"new")
        raise OSError
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def test_write_csv_escapes_formulas(tmp_path):
    write_csv(tmp_path / "t.csv", ["name", "value"], [{"name": "=1+1,é", "value": -1}])
    assert (tmp_path / "t.csv").read_text(encoding="utf-8") == 'name,value\n"\'=1+1,é",-1\n'
