"""Between the user's columns and the model's coordinates: the linear map, valid margins, and labels."""
