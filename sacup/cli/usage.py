"""The help pages. They are built from conf/, so that showing one imports no command."""

import re
import textwrap
from importlib.resources import files

from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf

COMMANDS = {  # name: (summary, example arguments)
    "train": ("Prepare, train and test a segmenter", "data=folder data.root=DIR"),
    "generate": ("Write synthetic frames and their masks", "data=folder data.root=DIR count=500"),
    "inspect": ("Check and describe a data set", "data=folder data.root=DIR"),
    "extract": ("Convert recordings and video to frames", "input=PATH"),
    "select": ("Choose frames to label", "input=PATH count=50"),
    "predict": ("Segment new frames", "run=DIR input=PATH"),
    "evaluate": ("Score a run on other labelled data", "run=DIR data=folder data.root=DIR"),
    "export": ("Package a run as ONNX", "run=DIR"),
    "report": ("Compare runs in tables and plots", "runs=DIR"),
    "dashboard": ("Build a W&B workspace and comparison table", "runs=DIR"),
}


def format_overview() -> str:
    commands = "\n".join(f"  {name:<11}{summary}" for name, (summary, _) in COMMANDS.items())
    return (
        "Segment sonar images from few labels.\n\nUsage: sacup COMMAND [key=value ...]\n\n"
        f"Commands:\n{commands}\n\n`sacup COMMAND --help` lists a command's settings.\n"
        '`eval "$(sacup -sc install=bash)"` turns on tab completion.'
    )


def read_commented_settings(name: str) -> str:
    """Return conf/<name>.yaml from after its defaults list up to its `hydra` node."""
    yaml_text = (files("sacup.conf") / f"{name}.yaml").read_text(encoding="utf-8")
    yaml_text = re.sub(r"(?ms)\A.*?^defaults:[^\n]*\n( +[^\n]*\n)*|^hydra:.*", "", yaml_text)
    return textwrap.indent(yaml_text.strip(), "  ")


def format_row(name: str, values: list[str]) -> str:
    return textwrap.fill(", ".join(values), 100, initial_indent=f"  {name:<18}", subsequent_indent=" " * 20)


def format_command_help(_root_: DictConfig) -> str:
    """The `${command_help:}` resolver. OmegaConf passes the composed config as `_root_`."""
    command = _root_.hydra.job.name
    summary, example = COMMANDS[command]
    rows = []
    for group, choice in reversed(list(_root_.hydra.runtime.choices.items())):
        if "/" not in group and "@" not in group:
            options = GlobalHydra.instance().config_loader().get_group_options(group)
            names = [f"[{name}]" if name == choice else name for name in options if name != "common"]
            rows.append(format_row(f"{group}=", names))
            if OmegaConf.is_dict(_root_.get(group)) and _root_[group]:
                rows.append(format_row(f"{group}.", [str(key) for key in _root_[group] if key != "_target_"]))
    settings = read_commented_settings(command)
    common_settings = read_commented_settings("common")
    for key in re.findall(r"(?m)^  (\w+): \S", settings):  # a command may change a shared default
        common_settings = re.sub(rf"(?m)^  {key}: .*\n", "", common_settings)
    sections = [
        f"{summary}.\n\nUsage: sacup {command} [-m] [key=value ...]\n   as: sacup {command} {example}",
        "\n".join(["Groups, with the [selected] option and its settings:", *rows]) if rows else "",
        f"Settings (??? must be given):\n{settings}\n\n{common_settings}",
    ]
    return "\n\n".join(filter(None, sections)).replace("$", "$$")  # Hydra expands it as a string.Template
