"""From rows to the features that methods work on: scaling, the bandwidth, landmarks."""
