# Layers that convolutional networks share. Use them with `imports: [conv-blocks]`.
nnspec: 1
name: conv-blocks

blocks:
  ConvNorm:
    notes: [BatchNorm supplies the bias., Unmarked strides are 1.]
    params: {out, k: 1, s: 1, act: ReLU}
    nodes:
      conv: {op: Conv2d, out_channels: out, kernel_size: k, stride: s, padding: k // 2, bias: false,
             weight_init: normal, weight_std: sqrt(2 / (out * k * k))}   # He et al., 2015
      bn:   {op: BatchNorm2d}
      act:  {op: act}

  ChannelNorm:
    label: Channel LayerNorm
    params: {eps: 1e-6}
    nodes:
      last:  {op: Permute, dims: [0, 2, 3, 1]}
      norm:  {op: LayerNorm, eps: eps}
      first: {op: Permute, dims: [0, 3, 1, 2]}
