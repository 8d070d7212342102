# The experiment of Xing et al. 2022: its networks and recipes, conv layers only.
# 84 runs of 30 epochs, so it wants a GPU.
name: The NSPL paper
networks: [resnet32, alexnet]
recipe: paper
seeds: 6
baseline: he_normal
initializers:
  - {label: he_normal, name: he_normal, layers: conv, bias: keep}
  - {label: he_uniform, name: he_uniform, layers: conv, bias: keep}
  # What the paper calls He uniform: a sixth of He's variance.
  - {label: torch_default, name: torch_default, layers: conv, bias: keep}
  - {label: nspl, name: nspl, layers: conv, bias: keep}
  # One law for every layer. Its std of 0.03 is typical of pretrained ResNet-18's conv layers.
  - {label: nspl fixed law, name: nspl, x_min: 0.003, x_max: 0.3, layers: conv, bias: keep}
  # Two shapes at one smaller scale, which tells shape from scale.
  - {label: nspl × 0.2, name: nspl, scale: 0.2, layers: conv, bias: keep}
  - {label: gaussian × 0.2, name: he_normal, scale: 0.2, layers: conv, bias: keep}
