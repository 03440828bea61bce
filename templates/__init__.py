"""The jinja2 templates of generated code and pages."""
