# torchvision's ImageNet AlexNet, one of the two networks whose weights the paper describes.
name: Pretrained AlexNet
source: {torchvision: alexnet}
