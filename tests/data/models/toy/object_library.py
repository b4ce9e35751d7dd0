"""Just enough of UFO's classes for other programs to read this model too."""

all_particles, all_parameters, all_vertices, all_couplings = [], [], [], []
all_lorentz, all_orders, all_functions, all_propagators, all_form_factors = [], [], [], [], []


class Record:
    def __init__(self, **attributes):
        vars(self).update(attributes)
        self.collection.append(self)

    def __str__(self):
        return self.name

    def get(self, name):
        return getattr(self, name)


class Particle(Record):
    collection = all_particles

    def __init__(self, **attributes):
        implied = {"line": "straight", "selfconjugate": attributes["name"] == attributes["antiname"]}
        super().__init__(**implied | attributes)

    def anti(self):
        color = self.color if self.color in (1, 8) else -self.color
        opposite = {"pdg_code": -self.pdg_code, "charge": -self.charge, "color": color}
        return Particle(**vars(self) | opposite | {"name": self.antiname, "antiname": self.name})


class Parameter(Record):
    collection = all_parameters


class Vertex(Record):
    collection = all_vertices


class Coupling(Record):
    collection = all_couplings


class Lorentz(Record):
    collection = all_lorentz


class Propagator(Record):
    collection = all_propagators


class FormFactor(Record):
    collection = all_form_factors


class CouplingOrder(Record):
    collection = all_orders
    perturbative_expansion = 0


class Function(Record):
    collection = all_functions

    @property
    def expr(self):
        return self.expression
