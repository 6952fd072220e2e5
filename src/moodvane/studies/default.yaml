# CGWELSTM, its 3 variants, its 14 rivals, a pretrained encoder, the best one's student and the baselines.
contenders:
  cgwelstm: {tune: true}
  cgwelstm-v1:
  cgwelstm-v2:
  cgwelstm-v3:
  abcdm:
  ac-bilstm:
  agcnn:
  arc:
  attpooling:
  cat-bigru:
  cnn-gru:
  crnn:
  han:
  iwv:
  ss-bed:
  tree-bilstm:
  tree-lstm:
  wcnnlstm:
  encoder:
  distilled:
  linear: {tune: true}
evaluate:
  ablations:
    cgwelstm:
      cgwelstm-v1: Group-wise enhancement
      cgwelstm-v2: Attention
      cgwelstm-v3: BiLSTM in place of a BiGRU
