# The paper's claim about ResNet-32 after one epoch, with the arms of paper.yaml.
name: The NSPL paper, ResNet-32 after one epoch
networks: [resnet32]
recipe: {preset: paper, epochs: 1}
seeds: 6
baseline: he_normal
initializers:
  - {label: he_normal, name: he_normal, layers: conv, bias: keep}
  - {label: he_uniform, name: he_uniform, layers: conv, bias: keep}
  - {label: torch_default, name: torch_default, layers: conv, bias: keep}
  - {label: nspl, name: nspl, layers: conv, bias: keep}
  - {label: nspl fixed law, name: nspl, x_min: 0.003, x_max: 0.3, layers: conv, bias: keep}
  - {label: nspl × 0.2, name: nspl, scale: 0.2, layers: conv, bias: keep}
  - {label: gaussian × 0.2, name: he_normal, scale: 0.2, layers: conv, bias: keep}
