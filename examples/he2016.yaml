# A check against He et al. 2016, who report a test error of 7.51% for this network and recipe.
name: ResNet-32 as in He et al. 2016
network: resnet32
initializer: he_normal
recipe: he2016
