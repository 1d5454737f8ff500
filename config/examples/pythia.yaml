# All of Pythia's training data, in the order in which the models saw it: 143 files of 1,000 steps.
#
# data/pile/ holds the Hub dataset EleutherAI/pile-standard-pythia-preshuffled as it was downloaded:
# document.idx and the 21 pieces from document-00000-of-00020.bin on. Do not join them.
exports:
  pythia:
    megatron: data/pile/document
    tokenizer: EleutherAI/pythia-14m
    batch_size: 1024
    steps_per_file: 1000
    steps: [0, 143000]
    dataset_name: pile
    clean_up_spaces: false # true reproduces the lossy text of exports made with transformers 4
