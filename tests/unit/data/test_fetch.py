import functools
import http.server
import threading
import zipfile

import torch

from acdc_exp.data import fetch


def test_fetch_inputs_keeps_only_complete_and_valid_downloads(tmp_path):
    served, data = tmp_path / "served", tmp_path / "data"
    served.mkdir()
    torch.save({"weight": torch.ones(2)}, served / "good")
    (served / "page").write_text("<html>quota exceeded</html>")
    with zipfile.ZipFile(served / "images", "w") as archive:
        for name in ("set/a.png", "../b.png", "__MACOSX/._a.png", "notes.txt"):
            archive.writestr(name, b"x")
    server = http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    files = {"ffhq": "images", "ffhq.pt": "good", "imagenet.pt": "page", "imagenet": "absent"}
    try:
        failures = fetch.fetch_inputs(
            data, {name: f"http://127.0.0.1:{server.server_port}/{file}" for name, file in files.items()}
        )
    finally:
        server.shutdown()
        server.server_close()
    assert [failure.split()[2] for failure in failures] == ["imagenet.pt", "imagenet"]
    assert sorted(str(path.relative_to(data)) for path in data.rglob("*")) == [
        "ffhq",
        "ffhq.pt",
        "ffhq/a.png",
        "ffhq/b.png",
    ]
    errors = fetch.check_inputs(data, fetch.SOURCES)
    assert "2 of the 100" in errors[0] and sum("is missing" in error for error in errors) == 4
    assert fetch.check_inputs(data, fetch.IMAGE_SOURCES) == errors[:2]
