import base64
import io
import json
import re

import numpy as np
from PIL import Image

from sacup.visualization import PALETTE


def test_inspect_shows_each_class_by_name_and_counts_unlabelled_frames(run_sacup, tmp_path, capsys):
    rng = np.random.default_rng(0)
    for kind in ("images", "masks"):
        (tmp_path / "data" / kind).mkdir(parents=True)
    (tmp_path / "data/classes.txt").write_text("background\ntire\n<b>hook</b>\n")
    for index in range(6):
        mask = np.zeros((64, 96), np.uint8)
        mask[10:20, 10 * index : 10 * index + 12] = 1
        mask[-8:, -8:] = 2 * (index == 3)
        image = rng.integers(0, 20, mask.shape, np.uint8) + np.uint8(30) * (mask > 0)
        Image.fromarray(image).save(tmp_path / f"data/images/{index}.png")
        Image.fromarray(mask).save(tmp_path / f"data/masks/{index}.png")
    (tmp_path / "extra").mkdir()
    Image.fromarray(rng.integers(0, 20, (64, 96), np.uint8)).save(tmp_path / "extra/new.png")
    overrides = [
        "data=folder",
        f"data.root={tmp_path}/data",
        f"data.unlabeled={tmp_path}/extra",
        "pictures=0",
    ]
    assert run_sacup("inspect", *overrides, f"output_dir={tmp_path}/out") == 0

    html = (tmp_path / "out/inspect.html").read_text()
    examples = re.findall(r'data:image/jpeg;base64,([^"]*)" alt="([^"]*)"', html)
    captions = [caption for _, caption in examples]
    assert captions == ["tire. Objects: 6.", "&lt;b&gt;hook&lt;/b&gt;. Objects: 1."]
    for label, (content, _) in enumerate(examples, start=1):
        first_crop = np.asarray(Image.open(io.BytesIO(base64.b64decode(content))), int)[20:198, :180]
        assert (abs(first_crop - PALETTE[label]).max(axis=-1) < 70).sum() > 20
    assert "Unlabelled frames, which are not counted or checked here: 1" in capsys.readouterr().out
    assert len(json.loads((tmp_path / "out/inspect.json").read_text())["unlabeled"]) == 1
