app_name: sacup ${hydra.job.name}
header: ${command_help:}
footer: |-
  Flags (--hydra-help lists all):
    -m, --multirun     sweep over values with commas: fold=0,1,2 or 'fold=range(5)'
    --cfg job          print the config and stop; --resolve fills in interpolations
    --config-dir DIR   look in DIR for your own options, such as DIR/data/harbour.yaml
    -h, --help         this page, for the groups selected on the command line
template: |-
  ${hydra.help.header}

  ${hydra.help.footer}
