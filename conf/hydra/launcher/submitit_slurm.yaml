# Takes the place of hydra-submitit-launcher's option of this name, and has the same settings.
_target_: sacup.cli.launchers.slurm.SlurmLauncher

# These five differ from the defaults of the plugin.
submitit_folder: ${output_dir}/logs/slurm
timeout_min: 240
max_num_timeout: 20  # how often a job that runs out of time is requeued
cpus_per_task: 4
stderr_to_stdout: true

name: ${hydra.job.name}
nodes: 1
tasks_per_node: 1
gpus_per_node: null
gpus_per_task: null
cpus_per_gpu: null
gres: null
mem_gb: null
mem_per_cpu: null
mem_per_gpu: null
partition: null
account: null
qos: null
constraint: null
exclude: null
comment: null
signal_delay_s: 120
array_parallelism: 256
python: null
setup: null
srun_args: null
use_srun: true
additional_parameters: {}
