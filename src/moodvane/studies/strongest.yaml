# The contenders most likely to win: an encoder, the linear model, cgwelstm, their ensemble and its student.
contenders:
  encoder: {options: {cpu_size: medium}}
  cgwelstm:
  linear: {tune: true}
  ensemble:
  distilled:
