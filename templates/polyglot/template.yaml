description: All of data-analysis, with R, Java, Ruby and C++, and libraries for images, text and arrays
extends: ../data-analysis
# Locked from requirements.in by `make template-lock`.
requirements: requirements.txt
kernels: [r, java, ruby, cpp]
