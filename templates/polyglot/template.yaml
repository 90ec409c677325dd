description: All of data-analysis, with R, Java, Ruby and C++
extends: ../data-analysis
kernels: [r, java, ruby, cpp]
