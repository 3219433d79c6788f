from tests.learning.conftest import resnet18_file as resnet18_file
