"""The trained model: predict, embed, explain, save and export."""
