from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from .models import Order, Product


def home(request: HttpRequest) -> HttpResponse:
    return render(request, "home.html", {"products": Product.objects.order_by("-id")[:20]})


def orders(request: HttpRequest) -> HttpResponse:
    return render(request, "orders.html", {"orders": Order.objects.order_by("-id")[:20]})
