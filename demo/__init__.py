"""The Gradio app. It draws what `captioner` computes."""
