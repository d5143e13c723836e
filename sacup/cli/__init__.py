"""The commands, which turn a config into objects. The only package that imports Hydra."""

from importlib.resources import files
from pathlib import Path

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf
from platformdirs import user_cache_dir

OmegaConf.register_resolver("user_cache_dir", lambda name: user_cache_dir(name), replace=True)
OmegaConf.register_resolver("expand_user", lambda path: str(Path(str(path)).expanduser()), replace=True)

# Hydra finds a group by its directory's name, and experiments/ is not conf/experiment/.
for path in Path(str(files("sacup.experiments"))).glob("*.yaml"):
    ConfigStore.instance().store(path.stem, OmegaConf.load(path), group="experiment", package="_global_")
