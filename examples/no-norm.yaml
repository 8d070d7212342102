# Without norm layers, the initializer decides whether a deep network trains at all.
# Every arm gets Fixup's network, whose scalars start as the identity, so only the weights differ.
name: ResNet-56 without norm layers
networks:
  - {name: resnet56, norm: fixup}
initializers: [xavier_normal, he_normal, orthogonal, lsuv, fixup]
baseline: he_normal
recipe: paper
seeds: 9
