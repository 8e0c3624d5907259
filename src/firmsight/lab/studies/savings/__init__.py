"""The study of what each policy of store-verify saves, on packages that its model has not seen."""
