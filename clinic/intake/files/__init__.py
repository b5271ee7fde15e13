"""From the bytes of a file to checked records. `examining` takes it through the steps:

1. `grids` gives its cells as text, and `sheets` finds the table among them.
2. `layout` says what each column holds, and `row_filters` leaves out unwanted rows.
3. `parsing` makes typed rows, and `checking` puts them before `clinic.records`.

Each step notes its `doubts`. They end in a `report`, to which a person gives `answers`.
"""
