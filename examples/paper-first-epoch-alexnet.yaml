# The paper's claim about AlexNet after one epoch, with its own three arms.
name: The NSPL paper, AlexNet after one epoch
networks: [alexnet]
recipe: {preset: paper, epochs: 1}
seeds: 6
baseline: he_normal
initializers:
  - {label: he_normal, name: he_normal, layers: conv, bias: keep}
  - {label: torch_default, name: torch_default, layers: conv, bias: keep}
  - {label: nspl, name: nspl, layers: conv, bias: keep}
