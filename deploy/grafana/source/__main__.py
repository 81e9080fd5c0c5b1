from deploy.grafana.source.files import FOLDER, rendered

for name, text in rendered().items():
    (FOLDER / name).write_text(text)
