# Runs jobs on this machine. Its settings are under `launch` in common.yaml.
_target_: sacup.cli.launchers.local.LocalLauncher
