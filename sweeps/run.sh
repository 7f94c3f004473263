#!/usr/bin/env bash
# sweeps/run.sh SCALE NAME OUT [OVERRIDE...]: runs every sweeps/SCALE/NAME_*.yaml into OUT, then reports on OUT.
set -u
scale=$1 name=$2
export ACDC_SWEEP_OUT=$3
shift 3
sweep_directory=$(dirname "$0")
output_directory='${oc.env:ACDC_SWEEP_OUT}'
job_overrides=("out=$output_directory" "wandb.group=$scale-$name")
report_overrides=("input=$output_directory" "wandb.group=$scale-$name")
for override in "$@"; do
    [[ $override = report.* ]] || job_overrides+=("$override")
    [[ $override = report.* || $override = wandb.* ]] && report_overrides+=("$override")
done
failed=0
trap 'exit 130' INT
for file in "$sweep_directory/$scale/$name"_*.yaml; do
    acdc --config-dir "$sweep_directory" "+$scale=$(basename "$file" .yaml)" "${job_overrides[@]}" || failed=1
done
[ "$name" = assumptions ] || acdc mode=report "${report_overrides[@]}" || failed=1  # mode=diagnose draws its own figures
exit $failed
