usage:
  mandatory-flags:
    desc: >-
      Shardmill plans the build inside Snakemake's process, so install it in the same environment
      first, with `pip install .` in a clone of the same release.
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
