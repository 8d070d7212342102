# torchvision's ImageNet ResNet-18, one of the two networks whose weights the paper describes.
name: Pretrained ResNet-18
source: {hub: timm/resnet18.tv_in1k}
