# The paper's claim about AlexNet after one epoch, with its own three arms.
name: The NSPL paper, AlexNet after one epoch
networks: [alexnet]
recipe: {preset: paper, epochs: 1}
seeds: 6
baseline: he_normal
initializers: [he_normal, torch_default, nspl]
