from snakemake.utils import min_version

min_version("9.27")


include: "rules/common.smk"
include: "rules/download.smk"
include: "rules/decode.smk"
include: "rules/extract.smk"
include: "rules/concepts.smk"
include: "rules/train.smk"
include: "rules/score.smk"
include: "rules/evaluate.smk"
include: "rules/table.smk"
include: "rules/report.smk"
