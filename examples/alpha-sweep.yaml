# The paper's exponent is unknown. Every arm has He's variance, so only the shape changes.
name: NSPL's exponent
networks: [resnet32]
recipe: paper
seeds: 6
baseline: he_normal
initializers:
  - {label: he_normal, name: he_normal, layers: conv, bias: keep}
  - {label: alpha 0.5, name: nspl, alpha: 0.5, layers: conv, bias: keep}
  - {label: alpha 1.0, name: nspl, alpha: 1.0, layers: conv, bias: keep}
  - {label: alpha 1.5, name: nspl, alpha: 1.5, layers: conv, bias: keep}
  - {label: alpha 2.0, name: nspl, alpha: 2.0, layers: conv, bias: keep}
  - {label: alpha 2.5, name: nspl, alpha: 2.5, layers: conv, bias: keep}
  - {label: alpha 3.0, name: nspl, alpha: 3.0, layers: conv, bias: keep}
  - {label: alpha 3.5, name: nspl, alpha: 3.5, layers: conv, bias: keep}
