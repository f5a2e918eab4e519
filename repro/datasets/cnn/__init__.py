"""Image features from networks trained on ImageNet. Running them needs the ``images`` extra."""

NETWORKS = {"vgg16": "timm/vgg16.tv_in1k", "resnet50": "microsoft/resnet-50"}  # on Hugging Face
