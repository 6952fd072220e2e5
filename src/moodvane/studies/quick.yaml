# CGWELSTM, its three variants and the baselines, with a search for linear only: the short way to a champion.
contenders:
  cgwelstm:
  cgwelstm-v1:
  cgwelstm-v2:
  cgwelstm-v3:
  linear: {tune: true}
evaluate:
  ablations:
    cgwelstm:
      cgwelstm-v1: Group-wise enhancement
      cgwelstm-v2: Attention
      cgwelstm-v3: BiLSTM in place of a BiGRU
