nnspec: 1
name: inception
inputs: {image: [3, 224, 224]}
nodes:
  stem:   {op: Unit, out: 64, k: 7, s: 2}
  pool1:  {op: MaxPool2d, kernel_size: 3, stride: 2, padding: 1}
  a:      {op: Inception, width: 64}
  b:      {op: Inception, width: 128}
  pool2:  {op: AdaptiveAvgPool2d, output_size: 1}
  flat:   {op: Flatten}
  drop:   {op: Dropout, p: 0.4}
  logits: {op: Linear, out_features: 1000}
blocks:
  Unit:
    params: {out, k: 1, s: 1}
    nodes:
      conv: {op: Conv2d, out_channels: out, kernel_size: k, stride: s, padding: k // 2}
      act:  {op: ReLU}
  Inception:
    params: {width}
    nodes:
      one:     {op: Unit, out: width}
      narrow3: {op: Unit, from: x, out: width * 3 // 2}
      three:   {op: Unit, out: 2 * width, k: 3}
      narrow5: {op: Unit, from: x, out: width // 4}
      five:    {op: Unit, out: width // 2, k: 5}
      pool:    {op: MaxPool2d, from: x, kernel_size: 3, stride: 1, padding: 1}
      project: {op: Unit, out: width // 2}
      join:    {op: Concat, from: [one, three, five, project], dim: 1}
