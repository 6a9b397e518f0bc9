# The demo: synthetic footage from demo/render.py, and a few edges in place of ConceptNet.
concepts:
  source: demo/edges.csv
descriptions:
  flood: [a flooded street, high water covering a road]
datasets:
  demo:
    format: sheet
    root: data/demo
    shards: 1
    scenes: {street: people walking along a street}
    report: {tables: [table1]}
