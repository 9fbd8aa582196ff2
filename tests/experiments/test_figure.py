import matplotlib.pyplot as plt

from tropical import plots


def test_a_gap_is_drawn_beside_its_models_name_under_its_data_set():
    def row(data, model, attack, error, seed=0, n=100):
        return dict(
            data=data, backbone="cnn", model=model, epochs=8, seed=seed, attack=attack, error=error, n=n
        )

    rows = [
        row("mnist", "tropical-at", "pgd-linf", 0.1),
        row("mnist", "tropical-at", "audit-linf", 0.3),
        row("mnist", "tropical-at", "audit-linf", 0.9, seed=1),
        row("mnist", "mmr", "pgd-linf", 0.2),
        row("mnist", "mmr", "audit-linf", None, n=0),
        row("svhn", "dense", "clean", 0.25),
        row("svhn", "dense", "slide", 0.5),
        row("svhn", "dense", "audit-l1", 0.7),
    ]
    panels = plots.audit_gaps(rows)
    names = [label.get_text() for label in panels[0].get_yticklabels()]
    gaps = [[line.get_xydata().tolist() for line in p.lines if line.get_linewidth() > 2] for p in panels]
    bars = [(bar.get_width(), round(bar.get_center()[1])) for bar in panels[2].patches if bar.get_width()]
    plt.close(panels[0].figure)
    assert bars == [(0.25, 3)]
    assert names == ["MNIST", "tropical + AT, 8 epochs", "SVHN", "dense, 8 epochs"]
    assert gaps == [[[[0.1, 1], [0.3, 1]]], [], [[[0.5, 3], [0.7, 3]]]]
