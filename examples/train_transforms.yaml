# Superpoint Transformer's indoor training chain, for `nagsample sample` and `nagsample show`.
- transform: SampleSubNodes
  params: {high: 1, low: 0, n_max: 128, n_min: 32}
- transform: SampleRadiusSubgraphs
  params: {r: 7, i_level: 1, k: 4, disjoint: true}
- transform: SampleSegments
  params: {ratio: 0.1, by_size: true}
- transform: NAGRestrictSize
  params: {level: 1+, num_nodes: 50000}
