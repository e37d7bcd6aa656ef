nnspec: 1
name: parts
blocks:
  Gate:
    nodes:
      mix:   {op: Conv2d, out_channels: x.channels, kernel_size: 1}
      gate:  {op: Sigmoid}
      gated: {op: Mul, from: [x, gate]}
