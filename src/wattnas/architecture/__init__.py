"""What a network is: its layers, shapes, costs and spellings."""
